"""Running a solver on a problem: the driver, its result, and the choice of C."""
