"""`floorline demo`: a small project, and the story that is played on a scratch copy of it."""
