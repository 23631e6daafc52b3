"""Files to images and volumes, and the steps that prepare them for a network."""
