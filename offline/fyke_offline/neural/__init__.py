"""The channels trained in torch: one loop, with losses and samplers apart from the models."""
