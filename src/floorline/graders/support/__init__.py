"""What several graders share."""
