"""From nine blood tests to one score for the stage of liver disease."""

import matplotlib.pyplot as plt

import rocformula as rf

data = rf.datasets.load_hcv()
data["stage"] = data["Category"].str.partition("=")[2]
stages = ["Blood Donor", "Hepatitis", "Fibrosis", "Cirrhosis"]
data = data[data["stage"].isin(stages)]  # seven suspect donors belong to no stage

# One marker alone: how often does AST rank one subject from each stage correctly?
print(rf.accuracy(data["AST"], data["stage"], order=stages).conf_int().round(3))

# The default combination. Its summary leads with cross-validated accuracy.
formula = "stage ~ ALB + ALT + AST + BIL + CHE + CHOL + CREA + GGT + PROT"
model = rf.MarkerCombination.from_formula(formula, data, order=stages)
result = model.fit()
print(result.summary())

# Apparent minus validated accuracy estimates each method's optimism.
table = model.compare_methods(["regularized", "normal", "step-down", "equal"])
print(table[["validated", "apparent"]].round(3))

patients = data.dropna().groupby("stage").tail(1)
print(patients[["stage"]].assign(predicted=result.predict_category(patients)))

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4.5), layout="constrained")
result.plot_scores(ax=left)
result.plot_roc(ax=right)
figure.savefig("case_study_categories.png", dpi=150)
