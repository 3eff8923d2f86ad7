"""Users' files and the stored run. Nothing here knows of the mathematics or of clusters."""
