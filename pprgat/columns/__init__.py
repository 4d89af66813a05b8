"""From table columns to feature matrices and targets."""
