"""The direct regression of a ROC curve on covariates, by Alonzo and Pepe's ROC-GLM."""
