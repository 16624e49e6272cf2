"""How far a fit rests on its prior, and what its trials say one by one."""
