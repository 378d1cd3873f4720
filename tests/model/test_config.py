import pytest

from shunter import Config, FairSharing, InvalidInputError, PodsReady, ShunterWarning, Transformation, UsageSharing
from shunter.model.config_reader import to_config
from shunter.model.improvements import IMPROVEMENTS

OLD = {"apiVersion": "config.kueue.x-k8s.io/v1beta1"}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("settings", "config"),
    [
        (None, Config()),
        ({"fairSharing": {}}, Config(fair_sharing=FairSharing())),
        ({**OLD, "fairSharing": {"enable": True}}, Config(fair_sharing=FairSharing())),
        ({**OLD, "fairSharing": {}, "waitForPodsReady": {"timeout": "5m"}}, Config()),
        ({"fairSharing": {"enable": False}, "health": {}}, Config()),
        (
            {"admissionFairSharing": {"usageHalfLifeTime": "1h30m", "resourceWeights": {"memory": 0}}},
            Config(usage_sharing=UsageSharing(5400, 300, {"memory": 0})),
        ),
        ({"admissionFairSharing": {}, "featureGates": {"AdmissionFairSharing": False}}, Config()),
        ({"improvements": "all"}, Config(improvements=IMPROVEMENTS[::-1])),
        (
            {"featureGates": {"PartialAdmission": False, "MultiKueue": False, "PriorityBoost": False}},
            Config(feature_gates={"PartialAdmission": False}),
        ),
        (
            {"resources": {"quotaCheckStrategy": "IgnoreUndeclared", "transformations": [{"input": "a"}]}},
            Config(ignore_undeclared=True, transformations=[Transformation("a")]),
        ),
    ],
)
def test_kueues_spelling(settings, config):
    assert to_config(settings) == config


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"fair_sharing": {}}, "did you mean 'fairSharing'"),
        ({"featureGates": {"PriorityBoost": True}}, "PriorityBoost can't be changed"),
        ({"featureGates": {"PartialAdmision": True}}, "did you mean 'PartialAdmission'"),
        ({"waitForPodsReady": {"timeout": "5m"}}, "waitForPodsReady is ignored without"),
    ],
)
def test_warnings(settings, message):
    with pytest.warns(ShunterWarning, match=message):
        assert to_config(settings) == Config()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ([], "expected a mapping"),
        ({"improvements": ["faster"]}, IMPROVEMENTS[0]),
        ({"controllers": True, "waitForPodsReady": {"timeout": "5 min"}}, "timeout: '5 min' is not a length of time"),
        ({"improvements": "al"}, "'all'"),
        ({"featureGates": {"PartialAdmission": "no"}}, "featureGates.PartialAdmission: expected true or false"),
        ({"fairSharing": {"preemptionStrategies": ["Fair"]}}, "'Fair' is not one of"),
        ({"resources": {"transformations": [{"input": "a"}, {"input": "a"}]}}, "two have the input 'a'"),
    ],
)
def test_errors(settings, message):
    with pytest.raises(InvalidInputError, match=message):
        to_config(settings)


@pytest.mark.parametrize(
    ("settings", "readiness"),
    [
        ({}, PodsReady()),
        (OLD, None),
        ({"featureGates": {"DisableWaitForPodsReady": True}}, None),
        ({**OLD, "waitForPodsReady": {"enable": True}}, PodsReady(300, block=True)),
        ({"waitForPodsReady": {"timeout": "1500ms", "recoveryTimeout": "0s"}}, PodsReady(1.5, 0)),
        (
            {"waitForPodsReady": {"requeuingStrategy": {"timestamp": "Creation", "backoffBaseSeconds": 0}}},
            PodsReady(backoff_base=0, order_by="Creation"),
        ),
    ],
)
def test_the_wait_for_pods_under_controllers(settings, readiness):
    assert to_config({**settings, "controllers": True}).readiness == readiness
