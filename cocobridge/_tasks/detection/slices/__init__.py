"""Parts of a data set, by what is known of its images and objects."""
