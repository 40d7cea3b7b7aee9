"""PiCO (Wang et al., ICLR 2022) and ABLE (Xia et al., IJCAI 2022): a classifier with a contrastive projection head."""

import augment
import harness
import models
import torch

from pllkit import AbleLoss, EmaTeacher, PicoLoss


def main(argv=None):
    flags = harness.parser(__doc__)
    flags.add_argument("--method", choices=["pico", "able"], default="pico", help="the loss")
    flags.add_argument("--contrast-weight", type=float, default=0.5, help="of the contrastive term")
    flags.add_argument("--queue-size", type=int, default=8192, help="PiCO: earlier keys in the pool")
    flags.add_argument(
        "--momentum", type=float, default=0.95, help="PiCO: of the confidence; less locks in early picks"
    )
    args = flags.parse_args(argv)
    run = harness.Run(args)
    data = run.data

    network = models.build(args.model, data)
    model = run.place(models.Projected(network))
    optimizer = run.optimizer(model)
    sizes, teacher = (len(data.x), data.num_classes), None
    if args.method == "pico":
        loss_fn = PicoLoss(
            *sizes, queue_size=args.queue_size, contrast_weight=args.contrast_weight, momentum=args.momentum
        )
        teacher = EmaTeacher(model, run.teacher_momentum(0.999), buffers="own")
    else:
        loss_fn = AbleLoss(*sizes, contrast_weight=args.contrast_weight)
    loss_fn.to(run.device)

    for epoch in run.epochs(model=model, optimizer=optimizer, loss_fn=loss_fn, teacher=teacher):
        for index in run.batches(epoch, optimizer):
            mask = data.candidates[index].to(run.device)
            weak, strong = augment.weak(data.x[index], data), augment.strong(data.x[index], data)
            if args.method == "pico":
                logits, queries = model(weak)
                extras = {"features": queries, "teacher_features": teacher(strong)[1], "warmup": epoch == 0}
            else:
                logits, vectors = model(torch.cat([weak, strong]))
                logits, extras = logits[: len(index)], {"view_features": vectors.unflatten(0, (2, -1))}
            loss_fn(logits, mask, index, **extras).backward()
            optimizer.step()
            optimizer.zero_grad()
            loss_fn.update(logits, mask, index, **extras)
            if teacher:
                teacher.update()

    return run.finish(network)


if __name__ == "__main__":
    main()
