import copy

import pytest
import torch

from pllkit import EmaTeacher
from tests.support import same


def student():
    torch.manual_seed(0)
    return torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.BatchNorm1d(2))


def test_the_average_keeps_moving_for_a_bfloat16_student():
    model = torch.nn.Linear(1, 1, bias=False).bfloat16()
    torch.nn.init.ones_(model.weight)
    teacher = EmaTeacher(model, 0.99).bfloat16()
    torch.nn.init.constant_(model.weight, 1.125)
    for _ in range(100):
        teacher.update()
    assert teacher(torch.ones(1).bfloat16()).item() == pytest.approx(1.125 - 0.125 * 0.99**100, abs=1e-5)


@pytest.mark.parametrize(("buffers", "mean"), [("average", 2.0), ("copy", 8.0), ("own", 0.0)])
def test_each_policy_on_buffers(buffers, mean):
    model = student()
    teacher = EmaTeacher(model, 0.75, buffers=buffers)
    model[1].running_mean.fill_(8)
    teacher.update(torch.compile(model))
    assert teacher.model[1].running_mean.tolist() == [mean, mean]
    teacher.train()(torch.randn(4, 2))
    assert (teacher.model[1].running_mean != mean).any() == (buffers == "own")


def test_it_takes_no_gradient_and_stands_still_in_eval_mode():
    model = student()
    teacher = EmaTeacher(model).eval()
    assert not teacher(torch.ones(4, 2, requires_grad=True)).requires_grad
    assert not any(parameter.requires_grad for parameter in teacher.parameters())
    assert all(parameter.requires_grad for parameter in model.parameters())
    before = copy.deepcopy(teacher.state_dict())
    torch.nn.init.zeros_(model[0].weight)
    teacher.update()
    assert same(teacher.state_dict(), before)


def test_a_copy_of_student_and_teacher_follows_the_copied_student():
    model = student()
    twin, teacher = copy.deepcopy((model, EmaTeacher(model, 0.0)))
    torch.nn.init.zeros_(twin[0].weight)
    teacher.update()
    assert not teacher.model[0].weight.any()


def test_another_model_or_its_checkpoint_is_refused_whole():
    teacher, other = EmaTeacher(student()), torch.nn.Sequential(torch.nn.Linear(3, 2), torch.nn.BatchNorm1d(2))
    before = copy.deepcopy(teacher.state_dict())
    with pytest.raises(ValueError, match="other tensors"):
        teacher.update(other)
    with pytest.raises(ValueError, match="another size"):
        teacher.load_state_dict(EmaTeacher(other).state_dict())
    assert same(teacher.state_dict(), before)
    assert all(parameter.is_meta for parameter in teacher.to("meta").parameters())


def test_the_momentum_warms_up_and_goes_on_from_a_checkpoint():
    model = torch.nn.Linear(1, 1, bias=False)

    def momentum_of(teacher):
        torch.nn.init.ones_(teacher.model.weight)
        torch.nn.init.zeros_(model.weight)
        teacher.update()
        return teacher.model.weight.item()

    teacher, resumed = EmaTeacher(model), EmaTeacher(model)
    momenta = [momentum_of(teacher) for _ in range(1500)]
    assert [momenta[step - 1] for step in (1, 20, 100, 1000, 1500)] == pytest.approx([0.5, 0.5, 0.9, 0.99, 0.99])
    resumed.load_state_dict(teacher.state_dict())
    assert momentum_of(resumed) == pytest.approx(0.99)


def test_a_teacher_that_is_never_updated_is_an_error_once_its_student_has_moved():
    model = student()
    teacher = EmaTeacher(model)

    def call_often():
        for _ in range(50):
            teacher(torch.eye(2))

    call_often()
    torch.nn.init.zeros_(model[0].weight)
    with pytest.raises(ValueError, match=r"update\(\) was never called"):
        call_often()
    teacher.update()
    call_often()
