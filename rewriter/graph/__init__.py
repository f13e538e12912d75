"""The working graph: an index of uses and facts over a model's protos, with its reader and its writer."""
