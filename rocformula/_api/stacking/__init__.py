"""One analysis repeated at several horizons or in several subgroups, with stacked tables."""
