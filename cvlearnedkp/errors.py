"""The errors that cvlearnedkp raises."""

import cv2


class InputError(cv2.error, ValueError):
    """An argument or file that cannot be used. Handlers written for OpenCV catch it too."""

    def __init__(self, message: str) -> None:
        super().__init__(message)
        # OpenCV keeps these on the class, where they would describe its own last error.
        self.msg = self.err = message
        self.code = cv2.Error.StsBadArg
        self.func = self.file = ""
        self.line = 0
