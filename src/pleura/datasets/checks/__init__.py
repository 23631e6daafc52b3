"""What can mislead in a data set: copies, neighbouring slices, odd images and shortcuts."""
