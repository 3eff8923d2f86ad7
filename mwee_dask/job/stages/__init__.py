"""Algorithm 2 as stages. Each file has a stage's tasks and the function that the driver calls to run them."""
