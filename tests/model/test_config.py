import pytest

from shunter import Config, FairSharing, InvalidInputError, ShunterWarning, Transformation
from shunter.model.config import to_config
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
        ({"admissionFairSharing": {"usageHalfLifeTime": "1h"}}, "admissionFairSharing is not modelled"),
        ({"waitForPodsReady": {"timeout": "5m"}}, "waitForPodsReady is not modelled"),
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
        ({"improvements": "al"}, "'all'"),
        ({"featureGates": {"PartialAdmission": "no"}}, "featureGates.PartialAdmission: expected true or false"),
        ({"fairSharing": {"preemptionStrategies": ["Fair"]}}, "'Fair' is not one of"),
        ({"resources": {"transformations": [{"input": "a"}, {"input": "a"}]}}, "two have the input 'a'"),
    ],
)
def test_errors(settings, message):
    with pytest.raises(InvalidInputError, match=message):
        to_config(settings)
