"""What all jobs share, from the choice of cases to the stored record."""
