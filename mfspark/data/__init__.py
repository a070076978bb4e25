"""Reading and checking interactions, and making synthetic ones."""
