"""What the readers of ground truth share: objects, numbering, splits, photos and attributes."""
