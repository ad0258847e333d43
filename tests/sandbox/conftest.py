from tests.support.sandbox import bare, box, either, landlocked

__all__ = ["bare", "box", "either", "landlocked"]
