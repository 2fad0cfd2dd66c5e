target_sources(cc-verify PRIVATE
    bench.c
    fetch.c
    inputs.c
    main.c
    manifest.c
    measure.c
    options.c
    receipt.c
    show.c
    verify.c
)
