"""File formats: prompt banks and model files. No torch."""
