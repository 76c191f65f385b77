"""SHA-256 of the files that are downloaded from a fixed commit."""

MULAN_SHA256 = {
    "bibtex/bibtex-test.arff": ("9b03329cde64d3f994bdf7fbbac3f3b10fe185c311cb9ae725475f59c7f3f922"),
    "bibtex/bibtex-train.arff": (
        "8dcc9de6e0b2cebaec8c1f4fac78431adeeb73cfd3ab879b530a66d366e59174"
    ),
    "bibtex/bibtex.xml": ("08fe20013c1e75dcf1888c185f5187c95e76495b8518ce289b4d3afce38d1232"),
    "cal500/cal500.arff": "cfe6097ba5fd6e8584e54911ab9783dcab34e898446b7c9370c71d477eae56d3",
    "cal500/cal500.xml": "877e128531268d7661faa3e44f7bb43cbcda829c0895e49879168775b192728c",
    "corel5k/Corel5k-test-sparse.arff": (
        "e8f8e9cd052c43ba7bdfdf99d242f461fc8c2a03163466d921e576887b51d8a7"
    ),
    "corel5k/Corel5k-train-sparse.arff": (
        "19eb253c447144bea74ffa86b4731a56022addae2ba7d0aab72ad07fdc02e9b3"
    ),
    "corel5k/Corel5k.xml": "54ef6a6ccb7ca9b77524052b34b306d5d501661a5609b9d1cc7085b2b597679d",
    "emotions/emotions-test.arff": (
        "f13d4b746b7b5c8eb484bd751d6ac463d4560dff998a93516a5c1fe35daf6c8f"
    ),
    "emotions/emotions-train.arff": (
        "bbe704106c79bb8fb99c1d1d2e9bde081d6a2daeb01f100862f11fd91a3c1f98"
    ),
    "emotions/emotions.xml": ("dbce8e6ccbbb2fcbfd9e9edbb230d7ed12692c6e13f59fdbc0161fa9b6cf2dc0"),
    "enron/enron-test.arff": ("2f3aad54a8f54caaab4ab01246fe9dd385ba944a2633028f52747b57eac5474e"),
    "enron/enron-train.arff": ("2988cefc1cdf7a8004a20ef84615cc8fa1b5d7434c16687283b41454e2d9d194"),
    "enron/enron.xml": ("ed40c92d7f613eed51714912cab10dddc4ce456262137d8fef230d44c7f4457b"),
    "flags/flags-test.arff": ("09f6136fae47dcc2f0f491efd6401a11072cbfb0bfbb2666c63b35bb06aeeb16"),
    "flags/flags-train.arff": ("1861cdab7f8baf1aef6fb6198f304465ddfd99b7f9a435337c604119522df3c5"),
    "flags/flags.xml": ("7c9ed21a91b716b91f811323e20ee5a260ea2da62a5edcfeb1b91ec855a48f17"),
    "medical/medical-test.arff": (
        "6be472e75a6c0b0916187f343a398011b1b26f8f0ddc682c575312ad3532f6c4"
    ),
    "medical/medical-train.arff": (
        "c764f45756ab1c553b8b4eaaf5605a5610a43bbbcf37492d0f1a12bf9c9e2244"
    ),
    "medical/medical.xml": ("51fa9d5c09e48caff3f0a0c75db1c9aa85944f8e35451f3ad8bd56fc422286ce"),
    "scene/scene-test.arff": ("ea38d20296b3ff7e220f477a3b802a9bcb2d768881fe6ee163efbc97ea527a42"),
    "scene/scene-train.arff": ("b53ba93bdf412de922e3960389bcee24744fa3e872ce610511fc1d750888b64d"),
    "scene/scene.xml": ("55d8b247b949ad5c52e5a73d8c6775ec6e5469ce9682465b45b333b68ee4bcc5"),
    "tmc2007/tmc2007-500-test.arff": (
        "b24f9c3f1eba77c9da0bbaff093ba41d331b7351be0167a8e1e3852c62e25e38"
    ),
    "tmc2007/tmc2007-500-train.arff": (
        "edfe7b7615c6f80e54c92a214437610d1ae36560c5cc6c4253b51c434d258273"
    ),
    "tmc2007/tmc2007-500.xml": ("cb6a67c8ae72fd9b47d89f77aa5b7f6cafb4ba9c20b1124c65a95a3f2caec38d"),
    "yeast/yeast-test.arff": ("4aaac102bff9669a765bf0b378602e5cc8c3b181048282e2f003117b496d552a"),
    "yeast/yeast-train.arff": ("e759dc991ff54694a4ff9c4314f3be0d6fd2b1994a4b563f57e416394c6aebbd"),
    "yeast/yeast.xml": ("c3056cc26444b5158b1588d1b73bec9c45429e10f0957ad085903423cb81f247"),
}
CITATIONS_SHA256 = "1bdfd9dc3e70961a51bfd5cfefb66898bed163d1b7a59fa0716c59a675648079"
CONLL2002_SHA256 = {
    "esp.testb": "672c948dc02cd937adfaa567c8c4a063561530e24af1c20c9445526d202268e1",
    "esp.train": "ec4eea28449f2503fab38009e66a25708aaf2aba9368382a4c112f1e3ba86c21",
}
CROSSNER_SHA256 = {
    "ai/test": "7595ad386e0a98067100fe47f86811b38867a236011fee97cfaa90f778c37bcf",
    "ai/train": "484217a660f52927bd5157507c22fc103b36306364329f62f80fc8acb897b187",
    "science/test": "3616d59d4d2b9dbf4c1126f8d8ba47ff97886223c95f93649bfd527343e64ced",
    "science/train": "8f6a26096cc7be6790b5790bf5f5b5c8928d8b73d4632e7d45dc8bffad0504ac",
}
PROJECTS_SHA256 = "d929f4b207ed71b225d9eae28022ce8f8318e3f30d8bd96df5a2a043e0ac1da4"
IMDB_SHA256 = "edc1eb0acbcd3d5864eb61f1ef9c13bd21fc098fb68412434ca06c07a10e1122"
PUD_SHA256 = "c80584f2bc2b31d5bada78a1136f9feec7ac49e5e18898db02dea434b5b8f0aa"
E2E_SHA256 = "fc26b78cdb849c80545f513b223d1e051138b43882eeb79e3eb153e689c864f9"
