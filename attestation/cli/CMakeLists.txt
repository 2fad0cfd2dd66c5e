target_sources(cc-verify PRIVATE
    bench.c
    fetch.c
    inputs.c
    main.c
    manifest.c
    measure.c
    options.c
    show.c
    verify.c
)
