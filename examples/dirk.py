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
    flags.add_argument(
        "--extra-view", action="store_true", help="REF's second view, under DIRK's loss in place of REF's"
    )
    args = papers.parse(flags, argv, papers.dirk)
    if args.extra_view and args.ref_weight:
        flags.error("--extra-view is what to compare REF with, and takes no --ref-weight")
    run = harness.Run(args)
    data = run.data

    network = run.network()
    model = run.place(models.Projected(network) if args.ref_weight else network)
    optimizer = run.optimizer(model)
    teacher = EmaTeacher(model, args.momentum)
    dirk_loss = DirkLoss()
    ref_loss = RefLoss(128, data.num_classes, args.queue_size).to(run.device)
    if args.strong_views:
        teacher_view, student_view = importlib.import_module("paper_views").for_vectors(data)
    else:
        student_view = partial(augment.strong, data=data)

    def outputs(x):
        """The student's logits and the teacher's."""
        if args.strong_views:  # both see the same strong view
            view = augment.strong(x, data)
            return model(view), teacher(view)
        return model(augment.weak(x, data)), teacher(augment.weak(x, data))

    def outputs_with_vectors(x):
        """Each view has its own pass: batch norm over two at once would not match the teacher's."""
        if args.strong_views:
            (logits, _), (teacher_logits, _) = outputs(x)
            return logits, teacher_logits, model(student_view(x))[1], teacher(teacher_view(x))[1]
        teacher_logits, teacher_vectors = teacher(augment.weak(x, data))
        (_, vectors), (logits, _) = model(student_view(x)), model(augment.weak(x, data))
        return logits, teacher_logits, vectors, teacher_vectors

    for epoch in run.epochs(model=model, optimizer=optimizer, teacher=teacher, ref_loss=ref_loss):
        for index in run.batches(epoch, optimizer):
            x, mask = data.x[index], data.candidates[index].to(run.device)
            if args.ref_weight:
                logits, teacher_logits, vectors, teacher_vectors = outputs_with_vectors(x)
                confidence = rectify(teacher_logits, mask)
                contrast = ref_loss(vectors, teacher_vectors, confidence, warmup=epoch == 0)
                loss = dirk_loss(logits, teacher_logits, mask) + args.ref_weight * contrast
                ref_loss.update(teacher_vectors, confidence)
            else:
                logits, teacher_logits = outputs(x)
                loss = dirk_loss(logits, teacher_logits, mask)
                if args.extra_view:
                    loss = (loss + dirk_loss(model(student_view(x)), teacher_logits, mask)) / 2
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            teacher.update(model)

    return run.finish(network)


if __name__ == "__main__":
    main()
