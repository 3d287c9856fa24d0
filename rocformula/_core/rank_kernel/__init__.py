"""HUM, P_A, P_M and AUCs of raw scores, for classes that are numbered by increasing score."""
