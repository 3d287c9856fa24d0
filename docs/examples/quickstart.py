"""How well does the peak heart rate detect coronary disease, at each age?"""

import rocformula as rf

heart = rf.datasets.load_heart().eval("D = num > 0")
results = rf.CQR.from_formula("thalach ~ age * D", heart, direction="lower").fit()
print(results.summary())

ages = {"age": [45, 65]}
print(results.auc(ages).round(3).to_string(index=False))
results.plot_roc(ages).figure.savefig("roc_curves.png", dpi=200)
