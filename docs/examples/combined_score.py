"""A combination of markers as the marker of a ROC regression: does its accuracy depend on age?"""

import rocformula as rf

data = rf.datasets.load_heart()
data["disease"] = data["num"] > 0

# A score's accuracy is optimistic on its training rows, and the ROC regression takes it as
# fixed. So the weights come from one half of each grade, and the curves from the other half.
training = data.groupby("num").sample(frac=0.5, random_state=0)
held_out = data.drop(training.index)

formula = "num ~ thalach + oldpeak + trestbps + chol"
combination = rf.MarkerCombination.from_formula(formula, training).fit()
held_out["score"] = combination.predict(held_out)

score = rf.CQR.from_formula("score ~ age * disease", held_out, status="disease").fit()
single = rf.CQR.from_formula("oldpeak ~ age * disease", held_out, status="disease").fit()

ages = {"age": [45, 55, 65]}
print(combination.equation(), score.summary(ages), sep="\n\n")
print("\nAUC of the score minus that of ST depression alone")
print(rf.compare(score, single, ages).round(3).to_string(index=False))

ax = score.plot_roc({"age": 55}, label="Combined score")
single.plot_roc({"age": 55}, label="ST depression", ax=ax)
ax.figure.savefig("combined_score.png", dpi=200)
