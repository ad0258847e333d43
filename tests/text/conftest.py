from tests.support.project import project, shared_project

__all__ = ["project", "shared_project"]
