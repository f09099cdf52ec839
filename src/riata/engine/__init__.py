"""From a dataset and options to certified fits: the way that every interface takes."""
