"""From a table of markers to a screen, a comparison, two figures and the next study's size."""

import math

import rocformula as rf

data = rf.datasets.load_breast_cancer()
data["cancer"] = data.pop("Classification") == 2

# Each of the seven markers alone, against controls of the same age and BMI.
table = rf.screen(data, "cancer", adjust="~ Age + BMI")
print(table[["estimate", "ci_lower", "ci_upper", "direction", "pvalue", "qvalue"]].round(3))
rf.plot_forest(table).figure.savefig("marker_study_screen.png", dpi=200)

# Do the three best differ? They were picked on these data, so read this as exploratory.
best = {m: rf.accuracy(m, "cancer", data=data, adjust="~ Age + BMI") for m in table.index[:3]}
print(rf.compare(best))
rf.plot_curves(best).figure.savefig("marker_study_curves.png", dpi=200)

# Selection biases the best of seven AUCs upward, so plan for a lower one.
cases = rf.solve_power(pilot=best[table.index[0]], auc=0.75, value=0.65, power=0.9)
print(f"{math.ceil(cases)} cases have 90% power to show that an AUC of 0.75 exceeds 0.65.")
