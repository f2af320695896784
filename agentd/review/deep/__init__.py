"""Deep review: specialists read, a devil's advocate challenges, and a prover reproduces. Start with `opinion`."""
