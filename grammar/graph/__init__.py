"""What rules mean, written once as a graph of expressions that the engine runs and exports print."""
