"""DIRK and DIRK-REF (Wu, Wang and Zhang, AAAI 2024): learn from a moving-average teacher, rectified by the sets.

The same loop serves images and feature tables.
"""

import importlib
from functools import partial

import augment
import harness
import models
import papers

from pllkit import DirkLoss, EmaTeacher, RefLoss
from pllkit.functional import rectify


def main(argv=None):
    flags = harness.parser(__doc__, noise="instance-dependent", batch_size=128)
    flags.add_argument("--ref-weight", type=float, default=0.0, help="0 for DIRK; 0.1 to 1 for DIRK-REF")
    flags.add_argument("--queue-size", type=int, default=4096, help="earlier teacher vectors in REF's pool")
    flags.add_argument("--momentum", type=float, help="of the teacher; by default it warms up to the paper's 0.99")
    args = papers.parse(flags, argv, papers.dirk)
    run = harness.Run(args)
    data = run.data

    network = run.network()
    model = run.place(models.Projected(network) if args.ref_weight else network)
    optimizer = run.optimizer(model)
    teacher = EmaTeacher(model, args.momentum)
    dirk_loss = DirkLoss()
    ref_loss = RefLoss(128, data.num_classes, args.queue_size).to(run.device)
    teacher_view = student_view = partial(augment.cropped, data=data)
    if args.strong_views:
        teacher_view, student_view = importlib.import_module("paper_views").for_vectors(data)

    def loss_of_dirk(x, mask):
        view = augment.strong(x, data)
        return dirk_loss(model(view), teacher(view), mask)

    def loss_with_ref(x, mask, warmup):
        """Each view has its own pass: batch norm over two at once would not match the teacher's."""
        view = augment.strong(x, data)
        logits, _ = model(view)
        teacher_logits, _ = teacher(view)
        _, vectors = model(student_view(x))
        _, teacher_vectors = teacher(teacher_view(x))
        confidence = rectify(teacher_logits, mask)
        contrast = ref_loss(vectors, teacher_vectors, confidence, warmup=warmup)
        ref_loss.update(teacher_vectors, confidence)
        return dirk_loss(logits, teacher_logits, mask) + args.ref_weight * contrast

    for epoch in run.epochs(model=model, optimizer=optimizer, teacher=teacher, ref_loss=ref_loss):
        for index in run.batches(epoch, optimizer):
            x = data.x[index]
            mask = data.candidates[index].to(run.device)
            loss = loss_with_ref(x, mask, warmup=epoch == 0) if args.ref_weight else loss_of_dirk(x, mask)
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            teacher.update(model)

    return run.finish(network)


if __name__ == "__main__":
    main()
