"""Running a solver on a problem: `fit`, `solve`, their results, warm starts and gradients."""
