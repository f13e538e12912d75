"""Where rules came close to firing, for `explain` and for the page about a run."""
