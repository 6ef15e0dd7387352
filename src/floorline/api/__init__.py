"""One function a command. `import floorline` offers them."""
