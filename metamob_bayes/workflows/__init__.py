"""Tasks that surround a fit: validation, screening, few-trial checks, simulation, saving and whole analyses."""
