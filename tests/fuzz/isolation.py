"""Calls that may crash or hang, as onnxruntime can on empty tensors."""

import faulthandler
import multiprocessing
import signal
import traceback
from collections.abc import Callable

TIME_LIMIT = 10  # seconds for one graph


class Died(Exception):
    pass


def restart_clock() -> None:
    """The alarm ends the process even where it is stuck in native code."""
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.alarm(TIME_LIMIT)


def apart(function: Callable, *arguments):
    """Call in a forked process. Raises Died, or RuntimeError with the traceback of an exception."""
    receiver, sender = multiprocessing.Pipe(duplex=False)

    def work() -> None:
        faulthandler.disable()
        restart_clock()
        try:
            sender.send((function(*arguments), None))
        except Exception:
            sender.send((None, RuntimeError(traceback.format_exc())))

    process = multiprocessing.get_context("fork").Process(target=work)
    process.start()
    sender.close()
    try:
        result, error = receiver.recv()
    except EOFError:
        process.join()
        raise Died(signal.strsignal(-process.exitcode)) from None
    process.join()
    if error:
        raise error
    return result
