"""Turns a spec into pods, Services, the submitter and RBAC. Pure: it changes nothing that it is given."""
