"""What a fitting cannot reach or cannot know: pods that operators create, and images that no site sets."""
