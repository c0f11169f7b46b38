"""RayService: a parent of standalone RayClusters that run Ray Serve. `decide` has the table of its states."""
