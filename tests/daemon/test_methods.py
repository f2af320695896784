import inspect

from agentd.daemon.features import METHODS


def test_every_method_leads_to_a_handler_though_its_module_loads_late():
    for _, handler in METHODS.values():
        call = handler(None, None)
        assert inspect.iscoroutine(call)
        call.close()
