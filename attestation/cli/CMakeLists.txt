target_sources(cc-verify PRIVATE
    bench.c
    inputs.c
    main.c
    options.c
    show.c
    verify.c
)
