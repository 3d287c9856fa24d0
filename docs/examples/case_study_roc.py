"""Peak heart rate in an exercise test as a marker of coronary disease: does age matter?"""

import matplotlib.pyplot as plt

import rocformula as rf

data = rf.datasets.load_heart()
data["disease"] = data["num"] > 0
ages = {"age": [45, 55, 65]}

# A low peak rate means disease. The rate falls with age, and may do so differently in each group.
rate = rf.CQR.from_formula(
    "thalach ~ age * disease", data, status="disease", direction="lower"
).fit()
print(rate.summary(ages), rate.diagnostics(), sep="\n\n")

# The comparator is ST depression. Its many zeros are censored, as at a detection limit.
depression = rf.CQR.from_formula("oldpeak ~ age * disease", data, status="disease").fit()

tables = {
    "AUC at 45 minus AUC at 65": rate.contrast({"age": 45}, versus={"age": 65}),
    "Age-adjusted AUC": rate.adjusted_auc(),
    "Partial AUC, specificity of 80% and more": rate.auc(ages, fpr_range=(0, 0.2)),
    "Cut-offs for 90% specificity": rate.threshold(ages, specificity=0.9),
    "One cut-off of 140 beats a minute for all": rate.evaluate(140, ages, prevalence=0.2),
    "AUC of heart rate minus that of ST depression": rf.compare(rate, depression, ages),
}
for title, table in tables.items():
    print(f"\n{title}\n{table.round(3).to_string(index=False)}")

figure, axes = plt.subplots(2, 2, figsize=(10, 8.5), layout="constrained")
rate.plot_quantiles("age", ax=axes[0, 0]).set_ylabel("Peak heart rate (beats a minute)")
rate.plot_roc({"age": [45, 65]}, pooled=True, ax=axes[0, 1])
rate.plot_auc("age", interval="simultaneous", ax=axes[1, 0])
rate.plot_threshold("age", specificity=0.9, ax=axes[1, 1]).set_ylabel("Cut-off for 90% specificity")
figure.savefig("case_study_roc.png", dpi=200)
