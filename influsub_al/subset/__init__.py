"""Data that is labelled already: subsets, exact influence, model selection and wrong labels."""
