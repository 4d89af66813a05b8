"""What is made of a model's logits: decisions, reports and a torch module."""
