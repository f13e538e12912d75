import pytest
from shorthand import model

from rewriter.testing import check_rule

BODY = 'grid = Shape(x); sizes = Concat<axis=0>([1,64], grid); y = Resize<mode="cubic">(W[1,64,5,4], "", "", sizes)'
SIZES = [1, (5, 4), (5, 9), (2, 3), (11, 4)]


def with_attribute(text):
    return BODY.replace('"cubic"', f'"cubic", {text}')


@pytest.mark.parametrize(
    ("body", "fires"),
    [
        (BODY, True),
        (BODY.replace("5,4]", "37,37]"), True),
        (with_attribute('coordinate_transformation_mode="align_corners"'), True),
        (with_attribute('coordinate_transformation_mode="pytorch_half_pixel", exclude_outside=1'), True),
        (with_attribute('coordinate_transformation_mode="asymmetric", cubic_coeff_a=-0.5'), True),
        (with_attribute("antialias=1"), True),
        (with_attribute('coordinate_transformation_mode="tf_half_pixel_for_nn"'), False),
        (BODY.replace("cubic", "linear"), False),
        (BODY.replace("64", "3"), False),
        (BODY.replace("5,4]", "5,65]"), False),
        ("t = Log(W[1,64,5,4]);" + BODY.replace("W[1,64,5,4]", "t"), False),
    ],
)
def test_a_stored_table_is_resized_by_products(body, fires):
    check_rule(model("float[H,W] x", body), "resize_table_by_products", fires, sizes=SIZES)
