"""What happens next: the model that is learned from transitions."""
