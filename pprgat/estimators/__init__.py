"""What users fit and predict with, and its saved form."""
