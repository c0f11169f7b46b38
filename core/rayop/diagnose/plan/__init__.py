"""`rayop plan`: what the operator would make of some manifests, worked out with no cluster."""
