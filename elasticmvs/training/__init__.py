"""What the trainers of the parts network and of the point decoders share."""
